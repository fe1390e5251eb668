inputs: {big: boolean}
steps:
  maybe: {if: inputs.big, skill: echo_text, with: {text: big}}
  optional: {skill: lookup, fallback: [{skip: true}]}
  always: {skill: lookup}
  plain:
    value: ${{ steps.maybe.text }}
  other_if:
    if: not inputs.big
    value: ${{ steps.maybe.text }}
  wrong_side:
    value: ${{ steps.optional.text | default(steps.maybe.text) }}
  either:
    if: steps.optional is defined or inputs.big
    value: ${{ steps.optional.text }}
finally:
  tidy:
    value: ${{ steps.always.text }}
