steps:
  listed:
    steps:
      - skill: echo_value
  counted: {skill: echo_value, repeat: 3, retries: 2, fallback: echo_value, undo: echo_value}
  described: {skill: echo_value, description: Does nothing.}
  filtered: {foreach: [1], if: item > 0, value: "${{ loop.index }} ${{ env.HOME }}"}
  renamed: {foreach: [1], as: row, value: "${{ item }}"}
