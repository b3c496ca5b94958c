// Says why the server refuses the page, for as long as it does.
import { make } from "./dom.js";

export function wireConnectionNotice(root, connection) {
  const text = make("span", {});
  const onclick = () => location.reload(); // the server then asks for the key or the password
  const signIn = make("button", { type: "button", onclick }, "Sign in");
  const notice = make("div", { className: "wb-card wb-offline", role: "alert" }, text, signIn);
  const show = ({ message = "", isSignedOut = false }) => {
    if (text.textContent !== message) text.textContent = message;
    [notice.hidden, signIn.hidden] = [!message, !isSignedOut];
  };
  show({});
  root.append(notice);
  connection.on("refused", show);
  connection.on("hello", () => show({}));
}
