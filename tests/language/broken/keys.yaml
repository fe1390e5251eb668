name: weekly-sales
version: one
descripton: Sales.
steps:
  fetch-sales:
    skill: echo_text
    with: {text: a, text: b}
  misplaced:
    skill: echo_text
    text: hello
  foreign:
    depends_on: [misplaced]
    value: 1
  two: {value: 1, skill: echo_value}
  none: {timeout: 5s}
  stray: {value: 1, with: {a: 1}, concurrency: 2}
  braces:
    value: {{ steps.two }}
