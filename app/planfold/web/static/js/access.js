// The API key. Every tab that has one also knows the browser's mark of being signed in, so taking
// that mark away signs them all out, even one that was asleep at the time.

import { randomName } from "./names.js";
import { dropFromTab, keep, recall } from "./storage.js";

export const access = { key: recall("key"), isRefused: false };

export function useKey(key, isLasting) {
  access.key = key;
  keep("key", key, isLasting);
  joinSignedIn();
}

export function signOut() {
  access.key = null;
  for (const name of ["key", "signed-in", "joined"]) keep(name, null);
  startAfresh();
}

/** A fresh page holds nothing of the last owner's. */
export const startAfresh = () => location.replace(location.pathname);

function joinSignedIn() {
  if (!recall("signed-in")) keep("signed-in", randomName());
  keep("joined", recall("signed-in"), false);
}

function leaveIfSignedOut() {
  const joined = recall("joined");
  if (!joined || joined === recall("signed-in")) return;
  access.key = null;
  // Only this tab's: somebody else may have signed in since.
  for (const name of ["key", "joined"]) dropFromTab(name);
  startAfresh();
}

leaveIfSignedOut();
if (access.key) joinSignedIn();
for (const type of ["storage", "pageshow", "focus"]) addEventListener(type, leaveIfSignedOut);
