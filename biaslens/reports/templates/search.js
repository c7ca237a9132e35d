const form = document.querySelector("#search form");
const [answer, matches, paging, previous, next] =
  ["answer", "matches", "paging", "previous", "next"].map((id) => document.getElementById(id));
let shown, pending, typing;

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

function tile(member, pictures) {
  const more = element("button", { ariaLabel: `More like ${member.name}` }, "More like this");
  more.onclick = () => search({ like: member.id }).then(reveal);
  const picture = pictures
    ? element("img", { src: `/image/${member.id}`, alt: member.name, title: member.name })
    : element("span", { className: "absent" }, member.name);
  return element("figure", {}, picture, element("figcaption", {}, member.confidence.toFixed(2), more));
}

function clear(message) {
  answer.textContent = message;
  matches.replaceChildren();
  paging.hidden = true;
}

async function show(route, query, page = 0) {
  pending?.abort();
  pending = new AbortController();
  matches.ariaBusy = "true";
  try {
    const response = await fetch(`/api/${route}?${new URLSearchParams({ ...query, page })}`, { signal: pending.signal });
    const result = await response.json();
    if (result.error) return clear(result.error);
    shown = { route, query, page: result.page };
    answer.textContent = result.summary;
    matches.replaceChildren(...result.members.map((member) => tile(member, result.pictures)));
    paging.hidden = result.pages < 2;
    paging.querySelector("span").textContent = `Page ${result.page + 1} of ${result.pages}`;
    previous.disabled = result.page === 0;
    next.disabled = result.page + 1 === result.pages;
  } catch (error) {
    if (error.name !== "AbortError") clear("The server does not answer. Is biaslens serve still running?");
  } finally {
    matches.ariaBusy = "false";
  }
}

const search = (query) => show("search", { ...query, label: labels[form.elements.label.selectedIndex - 1] ?? "" });

function reveal() {
  answer.focus({ preventScroll: true });
  form.scrollIntoView();
}

function searchText() {
  clearTimeout(typing);
  const text = form.elements.text.value.trim();
  if (text) return search({ text });
  pending?.abort();
  clear("");
}

form.onsubmit = (event) => {
  event.preventDefault();
  searchText();
};
form.elements.text.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(searchText, 300);
};
form.elements.label.onchange = () => (shown?.query.like === undefined ? searchText() : search(shown.query));
previous.onclick = () => show(shown.route, shown.query, shown.page - 1);
next.onclick = () => show(shown.route, shown.query, shown.page + 1);
for (const button of document.querySelectorAll("[data-slice]")) {
  button.onclick = () => show("slice", { id: button.dataset.slice }).then(reveal);
}
