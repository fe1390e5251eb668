inputs: {big: boolean}
steps:
  source:
    skill: echo_text
    with: {text: hi}
    fallback:
      - value: {txt: guess}
        confidence: full
      - errors: [NEED_OCR]
        skill: sum_numbers
        with: {numbers: []}
  size:
    cases:
      - {if: inputs.big, value: {label: big}}
      - value: {name: small}
  pay:
    skill: charge
    with:
      name: ${{ steps.source.text }} ${{ steps.size.label }}
    fallback: [{last_good: 1d}]
outputs:
  paid: ${{ steps.pay.text }}
fallback:
  - value: {other: 1}
  - skip: true
