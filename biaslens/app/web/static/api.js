// Calls to the server. A failure is an Error whose message can be shown.

const token = document.querySelector("meta[name=token]").content;

async function call(path, options) {
  let response, answer;
  try {
    response = await fetch(`api/${path}`, options);
    answer = await response.json();
  } catch {
    throw new Error("The server does not answer. Is biaslens serve still running?");
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const read = (route, parameters, signal) => call(`${route}?${new URLSearchParams(parameters)}`, { signal });

export const write = (route, body) =>
  call(route, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Biaslens-Token": token },
    body: JSON.stringify(body),
  });
