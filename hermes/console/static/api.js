// The server's API. The token is kept for this origin, which a cookie could not be.

const TOKEN = "token";

export const hasToken = () => localStorage.getItem(TOKEN) !== null;

/** Takes the token alone, or the whole link. */
export function signIn(text) {
  localStorage.setItem(
    TOKEN,
    text
      .trim()
      .split("#token=")
      .at(-1)
      .replace(/[^\w-]/g, ""),
  );
}

export function signOut() {
  localStorage.removeItem(TOKEN);
  dispatchEvent(new Event("signedout"));
}

export async function request(path, query = {}, method = "GET") {
  const token = localStorage.getItem(TOKEN);
  const fields = new URLSearchParams(query);
  const [url, body] = method === "GET" ? [`api/${path}?${fields}`] : [`api/${path}`, fields];
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error("The console does not answer. Is the gateway running?");
  });
  if (response.status === 401 && token === localStorage.getItem(TOKEN)) signOut();
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const read = async (path, query) => (await request(path, query)).json();

export function openChat() {
  const url = new URL("api/chat", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  return new WebSocket(url, ["hermes", localStorage.getItem(TOKEN)]);
}
