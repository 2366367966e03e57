// Everything from the model or the user goes in as text, never as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const token = location.hash.slice(1);
let model;
let turn = 0; // an answer is shown only if the form has not changed since it was asked for

function make(tag, attributes, ...children) {
  const drawn = tag === "svg" || tag === "circle";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ problems: ["The server failed. Its terminal says why."] }));
  throw new Error(answer.problems.join(" "));
}

const encoded = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve({ name: file.name, content: reader.result.split("base64,")[1] ?? "" });
  reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
  reader.readAsDataURL(file);
});
const uploads = (input) => Promise.all([...input.files].map(encoded));
const caution = (text) => make("div", { class: "cautions", role: "alert" }, text);
const percent = (p) => (p < 0.001 ? "under 0.1%" : p > 0.999 ? "over 99.9%" : `${(100 * p).toFixed(1)}%`);
const row = (title, ...cells) => make("tr", {}, make("th", { scope: "row" }, title), ...cells.map((cell) => make("td", {}, cell)));
const table = (rows) => make("div", { class: "scroll" }, make("table", {}, make("tbody", {}, ...rows)));

function verdicts(answer) {
  const titles = [
    ["possible", `Set of diagnoses (holds the true one ${Math.round(100 * model.coverage)}% of the time)`],
    ["above_threshold", "Above the threshold"],
    ["estimated_", "Estimated"],
    ["rule_", "Rule"],
    ["typicality", "Typicality, from 0 to 1"],
  ];
  return titles.flatMap(([start, title]) => Object.entries(answer)
    .filter(([key, value]) => key.startsWith(start) && value !== null)
    .map(([key, value]) => row(
      `${title} ${key.slice(start.length).replace(/^_/, "")}`,
      typeof value === "number" ? String(Number(value.toPrecision(3))) : value.replaceAll("|", ", "),
    )));
}

function maps(answer) {
  return Object.entries(model.maps).flatMap(([name, map], _, all) => {
    const [x, y] = ["x", "y"].map((axis) => answer[`${all.length > 1 ? `${name}_` : ""}learned_umap_${axis}`]);
    if (x === null) return [];
    const colour = (n) => model.colours[n % model.colours.length];
    const dot = (at, look) => make("circle", { cx: 100 * at[0], cy: 100 - 100 * at[1], ...look });
    const dots = map.points.map((at, n) => dot(at, { r: 1, opacity: 0.55, fill: colour(map.labels[n]) }));
    const ring = dot([x, y], { r: 3, fill: "none", stroke: "#000", "stroke-width": 1.2 });
    const key = model.classes.map((label, n) => {
      const item = make("li", {}, label);
      item.style.setProperty("--swatch", colour(n));
      return item;
    });
    const svg = make("svg", { viewBox: "-4 -4 108 108", role: "img", "aria-label": "This patient on the map" }, ...dots, ring);
    return make("figure", {}, svg, make("figcaption", {}, `The ring is this patient on the map of ${name}.`, make("ul", { class: "key" }, ...key)));
  });
}

function showResult(answer) {
  const ranked = model.classes.map((name) => [name, answer[`p_${name}`]]).sort((a, b) => b[1] - a[1]);
  const bars = ranked.map(([name, p]) => row(name, percent(p), make("meter", { value: p, "aria-hidden": true })));
  byId("result").replaceChildren(...(answer.flags ? [caution(answer.flags)] : []), table(bars), table(verdicts(answer)), ...maps(answer));
}

function showReasons(found, body) {
  const parts = found.flatMap((one) => {
    const largest = one.columns.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution)).slice(0, 6);
    const points = (value) => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(1)} points`;
    const figures = one.pictures.map((p) => make("figure", {}, make("img", { src: p.image, alt: p.caption }), make("figcaption", {}, p.caption)));
    return [
      make("h3", {}, `What moved the probability of ${one.label} = ${one.class}`),
      make("div", { class: "gallery" }, ...figures),
      table(largest.map((c) => row(c.column, c.value || "missing", points(c.contribution)))),
    ];
  });
  if (found.some((one) => one.pictures.some((p) => p.caption.endsWith("activation map")))) {
    const button = make("button", { type: "button", class: "plain" }, "Draw XRAI (some seconds)");
    button.onclick = () => explain(body, "xrai");
    parts.push(button);
  }
  byId("reasons").replaceChildren(...parts);
}

async function explain(body, saliency) {
  const asked = turn;
  byId("reasons").replaceChildren(make("p", { class: "soft" }, "Explaining…"));
  try {
    const found = await (await call(`api/explain?saliency=${saliency}`, body)).json();
    if (asked === turn) showReasons(found, body);
  } catch (error) {
    if (asked === turn) byId("reasons").replaceChildren(caution(error.message));
  }
}

function forget(text = "None yet.") {
  byId("result").replaceChildren(make("p", { class: "soft" }, text));
  byId("reasons").replaceChildren();
  return ++turn;
}

async function predict(event) {
  event.preventDefault();
  const asked = forget("Predicting…");
  try {
    const body = { values: {}, files: {} };
    for (const input of byId("values").querySelectorAll("input, select")) body.values[input.dataset.column] = input.value;
    for (const input of byId("files").querySelectorAll("input")) body.files[input.dataset.column] = await uploads(input);
    const answer = await (await call("api/predict", body)).json();
    if (asked !== turn) return;
    showResult(answer);
    explain(body, "quick");
  } catch (error) {
    if (asked === turn) byId("result").replaceChildren(caution(error.message));
  }
  byId("answer").focus();
}

async function score(event) {
  event.preventDefault();
  const inputs = event.target.elements;
  byId("scored").replaceChildren(make("p", { class: "soft" }, "Scoring…"));
  try {
    const body = { table: (await uploads(inputs.table))[0], files: await uploads(inputs.files) };
    const href = URL.createObjectURL(await (await call("api/batch", body)).blob());
    byId("scored").replaceChildren(make("p", {}, make("a", { href, download: "predictions.csv" }, "Download predictions.csv")));
  } catch (error) {
    byId("scored").replaceChildren(caution(error.message));
  }
}

async function start() {
  model = await (await call("api/model")).json();
  byId("label").textContent = model.label;
  byId("source").textContent = model.source;
  byId("batch-files").hidden = !model.files.length;
  for (const [name, levels] of Object.entries(model.values)) {
    const options = ["", ...levels].map((level) => make("option", { value: level }, level));
    const input = levels.length ? make("select", {}, ...options) : make("input", { inputmode: "decimal" });
    input.dataset.column = name;
    byId("values").append(make("label", {}, name, input));
  }
  for (const name of model.files) {
    const input = make("input", { type: "file", multiple: "", "data-column": name });
    byId("files").append(make("label", { class: "drop" }, `${name}: choose files, or drop them here`, input));
  }
  for (const zone of document.querySelectorAll(".drop")) {
    zone.ondragover = (event) => event.preventDefault();
    zone.ondrop = (event) => {
      event.preventDefault();
      zone.control.files = event.dataTransfer.files;
      zone.control.dispatchEvent(new Event("input", { bubbles: true }));
    };
  }
  byId("case").onsubmit = predict;
  byId("case").oninput = byId("case").onreset = () => { forget(); };
  byId("batch").onsubmit = score;
}

start().catch((error) => byId("result").replaceChildren(caution(error.message)));
