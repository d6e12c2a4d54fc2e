// Makes the same bytes as stateward/_record/signatures.py, and signs them.

import { base64 } from "./device-key.js";

const utf8 = new TextEncoder();

async function sha256(text) {
  const hash = await crypto.subtle.digest("SHA-256", utf8.encode(text));
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function digest(domain, ...lines) {
  return sha256([`stateward/${domain}/1`, ...lines].join("\n"));
}

// `statement` is hashed as the text that it is: parsing and writing it again would change its numbers.
export async function signBallot(privateKey, signer, statement, { verdict, reason, message, seen }) {
  const note = await digest("note", JSON.parse(statement).salt, seen, await sha256(reason), await sha256(message));
  const ballot = await digest("ballot", await digest("statement", statement), verdict, signer, note);
  const signed = utf8.encode(`stateward/sign/1\n${ballot}`);
  return base64(await crypto.subtle.sign({ name: "ECDSA", hash: "SHA-256" }, privateKey, signed));
}
