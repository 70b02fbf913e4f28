// Where in the console one is. It is all after the `#`, so the service has one page to serve.

export function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, ...rest] = path.split("/");
  // Unlike decodeURIComponent, this takes a stray % as it is.
  const name = new URLSearchParams(
    `name=${rest.join("/").replace(/[+&]/g, encodeURIComponent)}`,
  ).get("name");
  return { page, name, step: new URLSearchParams(query).get("step") };
}

export const runLink = (id, step) =>
  `#/runs/${id}${step ? `?${new URLSearchParams({ step })}` : ""}`;

export const threadLink = (id) => `#/threads/${encodeURIComponent(id)}`;

export function go(link) {
  location.hash = link;
}
