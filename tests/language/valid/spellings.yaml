# A comment may mention ${{ anything }}.
---
version: 2.10
description: >
  Folded text.
use_when: someone asks
inputs:
  order:
    type: object
    properties: {id: string}
  limit: {type: integer, minimum: 1, default: 10}
  note: {type: string, default: null}
  query: string
steps:
  first: &common
    skill: say
    timeout: 1.5  # was ${{ inputs.limit }}
    retry: 2
    with:
      text: ${{ inputs.order.id }} ${{ inputs.order.undeclared }}
  second:
    <<: *common
    with:
      text: "${{ inputs.note | default('}} #: ') }}"
  converted: {skill: sum_numbers@1.0, with: {numbers: ["1", 2, "${{ steps.first.text }}"], start: "${{ inputs.limit / 2 }}"}}
  whole_sql: {skill: echo_sql, with: {query: "${{ inputs.query if inputs.limit > 1 else 'SELECT 1' }}"}}
  mixed: {foreach: [{a: 1}, {b: 2}], value: "${{ item.a | default(item.b) }}"}
  absent: {value: "${{ steps.mixed[0].deep.er | default({'a': {'b': 1}}) }}"}
  数量: {value: 3}
  nested:
    foreach: ${{ range(steps.数量) }}
    as: row
    steps:
      cells: {foreach: [1], value: "${{ row + item + index }}"}
