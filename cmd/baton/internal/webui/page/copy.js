// The buttons that copy a command.

const CONFIRM_MS = 2000;

/** Makes each button of class "copy" copy the text of the element before it. */
export function enableCopyButtons() {
  addEventListener("click", async ({ target: button }) => {
    if (!(button instanceof HTMLElement && button.matches("button.copy") && button.previousElementSibling)) return;
    const command = button.previousElementSibling;
    getSelection()?.selectAllChildren(command);
    let copied;
    try {
      await navigator.clipboard.writeText(command.textContent ?? "");
      copied = true;
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      copied = document.execCommand("copy");
    }
    if (copied) confirmCopy();
  });
}

function confirmCopy() {
  const notice = Object.assign(document.createElement("div"), { className: "toast", role: "status", textContent: "Copied" });
  document.body.append(notice);
  setTimeout(() => notice.remove(), CONFIRM_MS);
}
