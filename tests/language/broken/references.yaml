steps:
  fetch: {skill: echo_text, with: {text: hi}}
  group:
    steps:
      inner: {value: 1}
      fetch: {value: 2}
  pages: {foreach: [0, 2], skill: list_page, with: {cursor: "${{ item }}"}}
  reader:
    needs: [fecth]
    value:
      - ${{ steps.fecth.text }}
      - ${{ steps.fetch.txet }}
      - ${{ steps.fetch.txet | default('') }}
      - ${{ steps.fetch.output.text }}
      - ${{ steps.inner }}
      - ${{ steps.pages.items }}
      - ${{ steps.pages | map(attribute='itmes') }}
      - ${{ outcome.fetch.state }}
      - ${{ item }} ${{ error.code }} ${{ output }}
      - ${{ steps.reader }}
      - ${{ secrets.TOKEN }}
