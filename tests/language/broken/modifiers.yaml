steps:
  a:
    skill: echo_value
    timeout: 5 minutes
    retry: {attempts: 0, errors: [timeout]}
    min_confidence: meduim
    confidence: 80
  b: {skill: echo_value, repeat: {until: output.value}}
  c: {skill: echo_value, foreach: [1], as: steps}
  d: {skill: echo_value, approval: true}
  e:
    cases:
      - value: 1
      - {if: "true", value: 2}
  f: {skill: echo_value, undo: {with: {a: 1}}}
