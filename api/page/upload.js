// Stores a file that is dropped on the page or chosen. After a refusal the file is kept, so that the
// name or the options can be changed and it can be sent again.
import { $, get, headers } from "./common.js";

const SEVERAL = /\.(safetensors|tar|tgz)(\.gz)?$/i;
const TYPES = { csv: "text/csv", tsv: "text/tab-separated-values" };
let file;

const stem = (name) => name.replace(/\.gz$/i, "").replace(/\.[^.]*$/, "").replace(/[^\w.-]+|^\./g, "_").slice(0, 100) || "file";

function say(className, textContent) {
  Object.assign($("#stored"), { className, textContent });
}

async function put(path, query, conditions) {
  const type = TYPES[file.name.split(".").pop().toLowerCase()] ?? "application/octet-stream";
  const reply = await fetch(`${path}?${query}`, { method: "PUT", body: file, headers: { ...headers(), ...conditions, "Content-Type": type } })
    .catch(() => Promise.reject(new Error("The server did not answer, or refused the file before all of it was sent.")));
  const body = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(body.detail), { status: reply.status });
  return body;
}

// An archive's members are stored under the name, a dot and their own names.
async function putArchive(name, query, replaces) {
  const { tensors } = await get(`v1/tensors?limit=1&after=${encodeURIComponent(name)}.`);
  if (!replaces && tensors[0]?.ref.startsWith(`${name}.`)) throw Object.assign(new Error(), { status: 412 });
  query.set("prefix", `${name}.`);
  return put("v1/tensors", query);
}

async function store() {
  const [name, replaces] = [$("#name").value, $("#replace").checked];
  const query = new URLSearchParams($("#options").value);
  say("quiet", `Sending ${file.name}…`);
  try {
    const reply = await (SEVERAL.test(file.name)
      ? putArchive(name, query, replaces)
      : put(`v1/tensors/${encodeURIComponent(name)}`, query, replaces ? {} : { "If-None-Match": "*" }).catch((error) =>
          error.message.startsWith("the file holds several") ? putArchive(name, query, replaces) : Promise.reject(error),
        ));
    const what = reply.tensors ? `${reply.tensors.length} tensors as ${name}.*` : `${reply.ref}, ${reply.shape.join("×") || "a scalar"}`;
    const columns = reply.columns ? [`Columns: ${reply.columns.slice(0, 50).join(", ")}`] : [];
    say("good", [`Stored ${what}`, ...columns, ...(reply.warnings ?? []).map(({ detail }) => `Note: ${detail}`)].join("\n"));
  } catch (error) {
    say("bad", error.status === 412 ? `${name} is taken. Give another name, or tick Replace.` : error.message);
  }
}

function take(files) {
  if (files.length !== 1) return say("bad", "Drop one file at a time.");
  [file] = files;
  $("#upload").reset();
  $("#name").value = stem(file.name);
  $("#again").hidden = false;
  store();
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");

$("#file").onchange = () => $("#file").files.length && take([...$("#file").files]);
$("#upload").onsubmit = (event) => {
  event.preventDefault();
  store();
};
document.ondragover = (event) => {
  if (hasFiles(event)) event.preventDefault();
};
document.ondrop = (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  take([...event.dataTransfer.files]);
  $("#upload").scrollIntoView({ block: "nearest" });
};
