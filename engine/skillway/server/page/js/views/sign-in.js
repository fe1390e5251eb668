import { saveToken } from "../api.js";
import { renderError } from "../components/widgets.js";
import { h } from "../dom.js";
import { renderBrand } from "../shell.js";

export function renderSignInView(onTokenSaved, error) {
  const tokenInput = h("input", {
    id: "token",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
  });
  function onsubmit(event) {
    event.preventDefault();
    // Accept the full sign-in URL as well as a bare token.
    saveToken(tokenInput.value.trim().split("#token=").pop());
    onTokenSaved();
  }
  return h(
    "main.sign-in",
    h(
      "form.card.stack",
      { onsubmit },
      renderBrand(),
      h("h1", "Sign in"),
      h(
        "p.muted",
        "Open the link that ",
        h("code", "skillway serve"),
        " printed, or give a token.",
      ),
      h("div.field", h("label", { for: tokenInput.id }, "Token"), tokenInput),
      error && renderError(error),
      h("button.primary", "Sign in"),
    ),
  );
}
