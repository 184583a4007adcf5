// Runs front ends: pages in one headless Chromium, and React Native's SDK in this process.

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { obey } from "./commands.mjs";

/** @import { AddressInfo } from "node:net" */
/** @import { Commands } from "./commands.mjs" */
/** @import { Connection } from "./front-end.mjs" */
/** @typedef {(command: string, argument: unknown) => unknown} Ask */

/** Serves the page at a new origin. */
async function serve() {
  const script = readFileSync(new URL("bundled/page.mjs", import.meta.url));
  const page = '<!doctype html><link rel="icon" href="data:,">';
  const server = createServer((request, response) => {
    const isScript = request.url === "/page.mjs";
    response.setHeader("Content-Type", isScript ? "text/javascript" : "text/html");
    response.end(isScript ? script : page);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
}

/** @type {Ask[]} */
const opened = [];
const origins = [await serve(), await serve()];
const paths = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? paths.find(existsSync),
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
  ],
});

/**
 * Each page has a profile of its own, so none finds another's flags in its storage.
 * @param {Connection} connection
 * @returns {Promise<Ask>}
 */
async function page({ name, origin }) {
  const page = await browser.newPage();
  page.on("console", (message) => console.error(name, message.text()));
  page.on("pageerror", (error) => console.error(name, error));
  /** The URLs whose answers Chromium kept from the page. @type {string[]} */
  const failed = [];
  page.on("requestfailed", (request) => failed.push(request.url()));
  await page.goto(origin);
  return (command, argument) => {
    const call = `it.commands.${command}(${JSON.stringify(argument)})`;
    return command === "failed"
      ? failed
      : page.evaluate(`import("/page.mjs").then((it) => ${call})`);
  };
}

/**
 * A query in its URL gives each phone a module of its own.
 * @returns {Promise<Ask>}
 */
async function phone() {
  const { commands } = await import(`./bundled/phone.mjs?${opened.length}`);
  return (command, argument) => commands[command](argument);
}

/** @type {Commands} */
const commands = {
  origins: () => origins,
  /** @param {Connection} connection */
  open: async (connection) => {
    const ask = await (connection.sdk === "react-native" ? phone : page)(connection);
    await ask("connect", connection);
    return opened.push(ask) - 1;
  },
  /** @param {[number, string, unknown]} question */
  ask: ([index, command, argument]) => opened[index]?.(command, argument),
  close: () => browser.close(),
};
await obey(commands);
