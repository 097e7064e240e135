// Talking to the server. Addresses are relative, so each one carries the token.

export const visit = { reviewer: "", blind: false };

export const address = (path, query = {}, who = visit) =>
  `api/${path}?${new URLSearchParams({ ...who, ...query })}`;

export const get = (path, query) => request(address(path, query));

/** `keepalive` lets the request outlive a closing tab. */
export const post = (path, body, who = visit) =>
  request(address(path, {}, who), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    keepalive: true,
  });

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The viewer does not answer; start it again, and open the address that it prints.");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).detail : await response.text());
}

export function showProblem(message) {
  const banner = document.querySelector("#problem");
  banner.firstChild.textContent = message;
  banner.hidden = false;
}
