// Answers a line of JSON to each command, which is a name, a space and an argument in JSON.

import { createInterface } from "node:readline";

/** @typedef {Record<string, (argument: never) => unknown>} Commands */

/** @param {Commands} commands */
export async function obey(commands) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name = ""] = line.split(" ", 1);
    const command = commands[name];
    if (command === undefined) {
      throw new Error(`unknown command: ${line}`);
    }
    const argument = /** @type {never} */ (JSON.parse(line.slice(name.length)));
    console.log(JSON.stringify((await command(argument)) ?? null));
  }
  process.exit();
}
