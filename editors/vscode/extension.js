// Starts `gradten lsp` with the selected interpreter, and again whenever another one is selected.

const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// Prints which of the two packages the interpreter has. With -P, a file of the project cannot
// hide a module of Python's own.
const PROBE = ["-P", "-c", "import importlib.util as u; print(*filter(u.find_spec, ['gradten', 'pygls']))"];
const SERVE = ["-P", "-m", "gradten", "lsp"];

let client;

async function interpreter(environments) {
  const folder = vscode.workspace.workspaceFolders?.[0];
  const selected = environments?.getActiveEnvironmentPath(folder);
  const resolved = selected && (await environments.resolveEnvironment(selected));
  const chosen = vscode.workspace.getConfiguration("gradten").get("interpreter");
  return chosen || resolved?.executable.uri?.fsPath || "python";
}

async function start(command, outputChannel) {
  await exports.deactivate();
  const { stdout } = await promisify(execFile)(command, PROBE);
  if (!stdout.includes("gradten")) {
    // Most Python projects do not use gradten, so this is no cause for a warning.
    outputChannel.info(`${command} has no gradten, so no server is started.`);
  } else if (!stdout.includes("pygls")) {
    vscode.window.showWarningMessage(`To see tensor shapes, install gradten[lsp] for ${command}.`);
  } else {
    const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "python" }));
    documentSelector.push({ notebook: "*", language: "python" });
    client = new LanguageClient("gradten", { command, args: SERVE }, { documentSelector, outputChannel });
    await client.start();
  }
}

exports.activate = async (context) => {
  const output = vscode.window.createOutputChannel("gradten", { log: true });
  const environments = (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  let started = Promise.resolve();
  const restart = () =>
    (started = started
      .then(async () => start(await interpreter(environments), output))
      .catch((error) => output.error(`The server has not started: ${error.message}`)));
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("gradten.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("gradten") && restart()),
    ...(environments ? [environments.onDidChangeActiveEnvironmentPath(restart)] : []),
  );
  await restart();
};

exports.deactivate = async () => {
  const old = client;
  client = undefined;
  if (old?.isRunning()) await old.dispose();
};
