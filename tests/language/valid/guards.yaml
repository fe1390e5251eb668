inputs: {big: boolean, n: integer}
steps:
  maybe: {if: inputs.big, skill: echo_text, with: {text: big}}
  same_if: {if: "${{ inputs.big }}", value: "${{ steps.maybe.text }}"}
  narrower: {if: inputs.n > 1 and inputs.big, value: "${{ steps.maybe.text }}"}
  in_if: {if: steps.maybe is defined and steps.maybe.text != '', value: "${{ steps.maybe.text }}"}
  in_expression: {value: "${{ steps.maybe.text if steps.maybe.text is defined else 'no' }}"}
  negated: {if: steps.maybe is not defined or steps.maybe.text == '', value: 1}
  defaulted: {value: "${{ (steps.maybe.text | upper) | default('') }}"}
  group:
    if: inputs.big
    steps: {inner: {value: "${{ steps.maybe.text }}"}}
  chosen:
    cases:
      - {if: steps.maybe is undefined, value: none}
      - value: ${{ steps.maybe.text }}
  ordered: {needs: maybe, value: "${{ outcome.maybe.status }}"}
  skipped_items: {foreach: [1], skill: lookup, fallback: [{skip: true}]}
  all_items: {value: "${{ steps.skipped_items | select | map(attribute='text') }}"}
finally:
  tidy: {if: error is not none, value: "${{ error.code }} {{ text }} ${{ steps.ordered | default('') }}"}
