// This browser's key for the signed-in member. Its private half cannot be exported, not even by this script.

import { post } from "./requests.js";

export const canSign = Boolean(globalThis.crypto?.subtle && globalThis.indexedDB && navigator.locks);
export const member = document.body.dataset.member;

export function base64(buffer) {
  return btoa(String.fromCharCode(...new Uint8Array(buffer)));
}

async function inStore(mode, act) {
  const opening = indexedDB.open("stateward", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
  const database = await new Promise((resolve, reject) => {
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = database.transaction("keys", mode);
  const request = act(transaction.objectStore("keys"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  }).finally(() => database.close());
}

const keep = (key) => inStore("readwrite", (keys) => keys.put(key, member));

async function makeKey() {
  const pair = await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign"]);
  const key = { privateKey: pair.privateKey, spki: base64(await crypto.subtle.exportKey("spki", pair.publicKey)) };
  await keep(key); // before enrolling, so that leaving the page cannot orphan an enrolled key
  return key;
}

async function loadOrEnrol() {
  const key = (await inStore("readonly", (keys) => keys.get(member))) ?? (await makeKey());
  if (!key.id) {
    const name = `Browser on ${navigator.userAgentData?.platform || navigator.platform || "an unknown system"}`;
    key.id = (await post("/keys/", { public: key.spki, name })).key;
    await keep(key);
  }
  return key;
}

// The lock keeps two tabs from making a key each.
export function deviceKey() {
  return navigator.locks.request("stateward-device-key", loadOrEnrol);
}

export function forgetDeviceKey() {
  return inStore("readwrite", (keys) => keys.delete(member));
}

export async function storedKeyId() {
  return (await inStore("readonly", (keys) => keys.get(member)))?.id;
}
