// Data that is fetched when what it depends on changes, one request at a time.

import { Problem, get } from "../api.js";

export class Loader {
  /** The answer for the latest path, which is a Problem if it was refused, and undefined until it has come. */
  value;
  #path;
  #version;
  #busy = false;

  constructor(signal, loaded) {
    Object.assign(this, { signal, loaded });
  }

  /** Fetch `path` unless that has been done for this `version`, which is any value that changes with the data. */
  need(path, version) {
    if (path !== this.#path) this.value = undefined;
    if (!this.#busy && (path !== this.#path || version !== this.#version)) this.#fetch(path, version);
    return this.value;
  }

  async #fetch(path, version) {
    [this.#path, this.#version, this.#busy] = [path, version, true];
    try {
      this.value = await get(path, this.signal);
    } catch (error) {
      if (!(error instanceof Problem) || error.passing) {
        this.#version = Symbol("ask again at the next drawing");
        return;
      }
      this.value = error;
    } finally {
      this.#busy = false;
    }
    this.loaded();
  }
}
