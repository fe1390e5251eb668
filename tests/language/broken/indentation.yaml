steps:
  a:
    skill: echo_text
   with: {text: x}
