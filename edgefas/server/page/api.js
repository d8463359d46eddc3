// Sends requests to the server. The token is never a cookie, so no other site can borrow it.
const dialog = document.querySelector("#sign-in");
dialog.addEventListener("cancel", (event) => event.preventDefault());
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = dialog.querySelector("input").value;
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
  if (response.status === 401 && !dialog.open && token === sessionStorage.token) {
    document.querySelector("#wrong-token").hidden = !token;
    dialog.showModal();
  }
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({})); // A proxy's refusal is not JSON.
    const error = new Error(detail ?? `The server answered with status ${response.status}.`);
    throw Object.assign(error, { response, isRefusal: Boolean(detail) });
  }
  return response;
}

export const isSigningIn = () => dialog.open;
export const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
