// The page at /. Whatever comes from a model enters the document as a text node, and its graph as
// an image, in which no script runs.

const $ = (id) => document.getElementById(id);
const MOST_SAMPLE_VALUES = 4096;
const MOST_ANSWER_LETTERS = 20000;

let model = null; // The chosen one, as /overview describes it.
let signatures = {};
let shownVersion = null;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", ...cells.map((cell) => element("td", cell)));

// Replaces a node's children only if they differ, so that focus and open menus survive a refresh.
function fill(parent, children) {
  const wanted = element(parent.tagName, ...children);
  if (wanted.innerHTML !== parent.innerHTML) parent.replaceChildren(...wanted.childNodes);
}

function offer(select, values, preferred) {
  const chosen = values.includes(select.value) ? select.value : preferred;
  fill(select, values.map((value) => new Option(value, value)));
  if (values.includes(chosen)) select.value = chosen;
}

async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const getJson = async (url) => (await get(url)).json();
const modelUrl = () => `v1/models/${encodeURIComponent(model.name)}`;
const versionUrl = () => `${modelUrl()}/versions/${$("version").value}`;
const signature = () => signatures[$("signature").value];
const signatureQuery = () => `?signature=${encodeURIComponent($("signature").value)}`;

function showImage(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
  image.hidden = false;
}

// Latency

function duration(microseconds) {
  const [size, unit] = microseconds >= 1e6 ? [1e6, "s"] : microseconds >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  return `${Number((microseconds / size).toPrecision(3))} ${unit}`;
}

function boundOf(share, total) {
  let below = 0;
  return model.latencies.find(([, count]) => (below += count) >= share * total)[0];
}

function showLatency() {
  const counts = model.latencies.map(([, count]) => count);
  const answered = counts.reduce((sum, count) => sum + count);
  $("traffic").textContent = `${answered} answered, ${model.requests - answered} failed.`;
  if (answered > 0) {
    $("traffic").textContent +=
      ` The mean is ${duration(model.total_microseconds / answered)}. Half took at most` +
      ` ${duration(boundOf(0.5, answered))}, and 99% at most ${duration(boundOf(0.99, answered))}.`;
  }
  const used = model.latencies.slice(counts.findIndex(Boolean), counts.findLastIndex(Boolean) + 1);
  $("histogram").replaceChildren(...used.map(([bound, count]) => {
    const bar = element("span");
    bar.style.height = `${(90 * count) / Math.max(...counts)}px`;
    return element("div", String(count), bar, `≤ ${duration(bound)}`);
  }));
}

// Signatures

const dimsOf = ({ tensor_shape }) => (tensor_shape.unknown_rank ? null : tensor_shape.dim.map((dim) => Number(dim.size)));

function typeOf(info) {
  const dims = dimsOf(info)?.map((size) => (size < 0 ? "?" : size)) ?? ["..."];
  const name = info.dtype.slice("DT_".length).toLowerCase();
  return `${{ float: "float32", double: "float64", half: "float16" }[name] ?? name}[${dims}]`;
}

function verbOf({ method_name, inputs }) {
  const verb = method_name.split("/").pop();
  return ["classify", "regress"].includes(verb) && inputs.inputs?.dtype === "DT_STRING" ? verb : "predict";
}

function sampleOf(info) {
  const dims = (dimsOf(info) ?? [1]).map((size) => (size < 0 ? 1 : size));
  if (dims.reduce((count, size) => count * size, 1) > MOST_SAMPLE_VALUES) return [];
  const blank = { DT_STRING: "", DT_BOOL: false }[info.dtype] ?? 0;
  return dims.reduceRight((inner, size) => Array(size).fill(inner), blank);
}

function sampleRequest() {
  const request = { signature_name: $("signature").value };
  if (verbOf(signature()) !== "predict") return { ...request, examples: [{ x: 0.5 }] };
  const inputs = Object.entries(signature().inputs).map(([key, info]) => [key, sampleOf(info)]);
  return { ...request, inputs: Object.fromEntries(inputs) };
}

function takesPicture() {
  const inputs = Object.values(signature().inputs);
  if (inputs.length !== 1 || verbOf(signature()) !== "predict") return false;
  return inputs[0].dtype === "DT_STRING" || dimsOf(inputs[0])?.length >= 3;
}

function showSignature(resetsRequest) {
  const rows = (side, infos) => Object.keys(infos).sort().map((key) => row(side, key, typeOf(infos[key])));
  fill($("entries"), [...rows("input", signature().inputs), ...rows("output", signature().outputs)]);
  $("url").textContent = `POST /${versionUrl()}:${verbOf(signature())}`;
  if (resetsRequest) $("request").value = JSON.stringify(sampleRequest());
  $("drop").hidden = !takesPicture();
  showGraph();
}

async function showGraph() {
  const url = () => `${versionUrl()}/graph${signatureQuery()}&depth=${$("depth").value}`;
  const asked = url();
  $("graph").hidden = true;
  $("graph-error").textContent = "";
  try {
    const drawing = await (await get(asked)).blob();
    if (asked === url()) showImage($("graph"), drawing);
  } catch (error) {
    if (asked === url()) $("graph-error").textContent = error.message;
  }
}

// Requests

// The five largest values of an output that has one row of scores.
function highestRows(text) {
  let outputs;
  try {
    outputs = JSON.parse(text).outputs;
  } catch {
    return []; // It has NaN or Infinity.
  }
  const isScores = (value) => value?.length === 1 && value[0]?.length > 1 && typeof value[0][0] === "number";
  const scores = [outputs, ...Object.values(outputs ?? {})].find(isScores)?.[0] ?? [];
  const nameOf = (index) => (model.classes.length === scores.length ? model.classes[index] : `index ${index}`);
  const highest = [...scores.entries()].sort((one, other) => other[1] - one[1]).slice(0, 5);
  return highest.map(([index, score]) => row(nameOf(index), score.toPrecision(4)));
}

function showAnswer(outcome, isError, text) {
  $("outcome").textContent = outcome;
  $("outcome").className = isError ? "error" : "";
  $("answer").textContent = text.length > MOST_ANSWER_LETTERS ? `${text.slice(0, MOST_ANSWER_LETTERS)}...` : text;
  fill($("highest"), highestRows(text));
}

async function post(url, body) {
  const start = performance.now();
  try {
    const response = await fetch(url, { method: "POST", body });
    const text = await response.text();
    const time = duration(1000 * (performance.now() - start));
    showAnswer(`${response.status} ${response.statusText} in ${time}`, !response.ok, text);
  } catch (error) {
    showAnswer(error.message, true, "");
  }
  refresh();
}

function sendPicture(file) {
  if (!file) return;
  showImage($("preview"), file);
  post(`${versionUrl()}:picture${signatureQuery()}${$("range").value}`, file);
}

// Models and versions

function showModels(models) {
  const chosen = new URLSearchParams(location.hash.slice(1)).get("model");
  const next = models.find(({ name }) => name === chosen) ?? models[0] ?? null;
  if (next?.name !== model?.name) {
    shownVersion = null;
    for (const id of ["version", "signature", "entries", "versions"]) $(id).replaceChildren();
    $("graph").hidden = $("preview").hidden = true;
    showAnswer("Nothing has been sent.", false, "");
  }
  model = next;
  fill($("models"), models.map(({ name }) => {
    const link = element("a", name);
    link.href = `#${new URLSearchParams({ model: name })}`;
    if (name === model.name) link.setAttribute("aria-current", "page");
    return element("li", link);
  }));
  document.querySelector("main").hidden = !model;
}

function showVersions(statuses) {
  fill($("versions"), statuses.map(({ version, state, status }) => {
    const labels = Object.keys(model.labels).filter((label) => model.labels[label] === version);
    const shown = row(version, state.toLowerCase(), labels.sort().join(", "), status.error_message);
    shown.cells[1].style.whiteSpace = "nowrap";
    if (status.error_message) shown.className = "error";
    return shown;
  }));
  const available = statuses.filter(({ state }) => state === "AVAILABLE").map(({ version }) => version);
  offer($("version"), available, available[0]);
}

async function showChosenVersion() {
  const url = versionUrl();
  if (!$("version").value || url === shownVersion) return;
  const { metadata } = await getJson(`${url}/metadata`);
  if (url !== versionUrl()) return;
  shownVersion = url;
  signatures = metadata.signature_def.signature_def;
  const before = $("signature").value;
  offer($("signature"), Object.keys(signatures).sort(), "serving_default");
  showSignature($("signature").value !== before);
}

async function refresh() {
  try {
    showModels(await getJson("overview"));
    if (model) {
      $("name").textContent = model.name;
      showLatency();
      const url = modelUrl();
      const { model_version_status } = await getJson(url);
      if (url !== modelUrl()) return;
      showVersions(model_version_status);
      await showChosenVersion();
    }
    $("connection").textContent = "";
  } catch (error) {
    $("connection").textContent = error.message;
  }
}

$("version").onchange = refresh;
$("signature").onchange = () => showSignature(true);
$("depth").onchange = showGraph;
$("send").onclick = () => post(`${versionUrl()}:${verbOf(signature())}`, $("request").value);
$("picture").onchange = $("range").onchange = () => sendPicture($("picture").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  $("picture").files = event.dataTransfer.files;
  sendPicture($("picture").files[0]);
};
window.onhashchange = refresh;
setInterval(refresh, 2000);
refresh();
