// Sends requests to the server. The token is never a cookie, so no other site can borrow it.
const dialog = document.querySelector("#sign-in");
dialog.addEventListener("cancel", (event) => event.preventDefault());
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = dialog.querySelector("input").value;
  event.target.reset();
  dialog.close();
});

export async function ask(path, { method = "GET", body, timeoutMs = 10000 } = {}) {
  const token = sessionStorage.token;
  const response = await fetch(`v1/${path}`, {
    method,
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (response.status === 401 && !dialog.open && token === sessionStorage.token) {
    document.querySelector("#wrong-token").hidden = !token;
    dialog.showModal();
  }
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

export const isSigningIn = () => dialog.open;
export const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
