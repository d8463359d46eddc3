// Sends requests to the server. The token is never a cookie, so no other site can borrow it.
const dialog = document.querySelector("#sign-in");
const signOutButton = document.querySelector("#sign-out");
let hasShownData = false;

// Loading the page anew is the one sure way to drop every picture, event and name that it holds.
function signOut(notice = "") {
  sessionStorage.removeItem("token");
  sessionStorage.notice = notice;
  document.body.hidden = true;
  location.reload();
}

function askForToken(wasRefused) {
  if (hasShownData) return signOut(wasRefused ? "The server's token has changed." : "The server now needs a token.");
  document.querySelector("#sign-in-notice").textContent = wasRefused ? "That is not the token." : (sessionStorage.notice ?? "");
  sessionStorage.removeItem("token");
  sessionStorage.removeItem("notice");
  dialog.showModal();
}

signOutButton.onclick = () => signOut();
dialog.addEventListener("cancel", (event) => event.preventDefault());
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = dialog.querySelector("input").value.trim();
  event.target.reset();
  dialog.close();
});

// A Blob is sent as it is, and any other body as JSON. A signal ends the request early.
export async function ask(path, { method = "GET", body, timeoutMs = 10000, signal } = {}) {
  const token = sessionStorage.token;
  const isFile = body instanceof Blob;
  const timeout = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`v1/${path}`, {
    method,
    body: isFile ? body : JSON.stringify(body),
    headers: {
      ...(!isFile && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    signal: signal && AbortSignal.any ? AbortSignal.any([signal, timeout]) : timeout,
  });
  if (response.status === 401 && !isSigningIn() && token === sessionStorage.token) askForToken(Boolean(token));
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({})); // A proxy's refusal is not JSON.
    const error = new Error(detail ?? `The server answered with status ${response.status}.`);
    throw Object.assign(error, { response, isRefusal: Boolean(detail) });
  }
  hasShownData = true;
  signOutButton.hidden = !token;
  return response;
}

export const isSigningIn = () => dialog.open || document.body.hidden;
export const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
