inputs: {id: string}
steps:
  list:
    value: [${{ inputs.id }}, two]
  map:
    skill: echo_text
    with: {text: Ticket ${{ inputs.id }}}
  colon:
    skill: echo_text
    with:
      text: Subject: ${{ inputs.id }}
  comment:
    skill: echo_text
    with:
      text: Ticket #${{ inputs.id }}
  quote:
    if: 'a' in inputs.id
    skill: ehco_text
