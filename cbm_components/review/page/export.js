// The result of an export.
import * as api from "./api.js";
import { element, showSheet } from "./dom.js";
import { allSaved } from "./saves.js";

export async function showExport() {
  await allSaved();
  showSheet("Exporting…", "This waits until the model has checked every lesion. You can close this and go on reading.");
  api.exportReviews().then(({ folder, files, command, missing }) => {
    const rest = command
      ? [element("p", {}, "To train on them:"), element("code", {}, command)]
      : [element("p", {}, "The manifest cannot train a model yet:"), element("ul", {}, ...missing.map((text) => element("li", {}, text)))];
    showSheet("Exported", element("p", {}, `These are in ${folder}, on the server’s machine: ${files.join(", ")}.`), ...rest);
  }, (error) => showSheet("Not exported", error.message));
}
