inputs: {unused: string}
steps:
  a:
    skill: fail
    retry: {errors: [UNAVAILIBLE]}
    fallback: [{errors: [NEED_OCR, MY_OWN], skip: true}]
  b: {skill: echo_text, with: {text: steps.a.value}}
  c:
    if: outcome.a.status == 'success' or steps.b.text == 3
    value: Hello {{ steps.b.text }}
finally:
  tidy: {value: "${{ error.code }}"}
