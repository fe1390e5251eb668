inputs: {year: integer}
steps:
  page: {skill: list_page, with: {cursor: first}}
  typo: {skill: echo_text, with: {txt: hi}}
  missing: {skill: sum_numbers}
  version: {skill: echo_text@2.0.0}
  whole:
    skill: sum_numbers
    with:
      numbers: ${{ steps.page }}
      start: ${{ steps.page.items }}
  number:
    skill: echo_text
    with:
      text: ${{ inputs.year }}
  unwrapped: {skill: sum_numbers, with: {numbers: steps.page.items}}
  spliced:
    skill: echo_sql
    with:
      query: SELECT * FROM orders WHERE year = ${{ inputs.year }}
  joined:
    skill: echo_sql
    with:
      query: ${{ 'SELECT ' ~ inputs.year }}
  filtered:
    skill: echo_text
    with:
      text: ${{ secrets.TOKEN | upper }}
