// Stands in for `react-native`, as far as LaunchDarkly's SDK needs it.

export const AppState = { currentState: "active", addEventListener() {} };
export const NativeModules = {};
export const Platform = { OS: "android", constants: {}, select() {} };

/** The SDK reads its streams through this, as they arrive. */
class XMLHttpRequest {
  static LOADING = 3;
  static DONE = 4;
  readyState = 0;
  status = 0;
  responseText = "";
  onprogress = () => {};
  onreadystatechange = () => {};
  #request = { method: "", url: "", headers: new Headers(), stop: new AbortController() };

  /** @param {string} method @param {string} url */
  open(method, url) {
    this.#request = { method, url, headers: new Headers(), stop: new AbortController() };
    Object.assign(this, { readyState: 1, status: 0, responseText: "" });
  }

  /** @param {string} name @param {string} value */
  setRequestHeader(name, value) {
    this.#request.headers.append(name, value);
  }

  /** @param {string} [body] */
  async send(body) {
    const { method, url, headers, stop } = this.#request;
    try {
      const response = await fetch(url, { method, headers, body, signal: stop.signal });
      this.status = response.status;
      for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        this.readyState = XMLHttpRequest.LOADING;
        this.responseText += text;
        this.onprogress();
      }
    } catch {
      this.status = 0;
    }
    if (!stop.signal.aborted) {
      this.readyState = XMLHttpRequest.DONE;
      this.onreadystatechange();
    }
  }

  abort() {
    this.#request.stop.abort();
  }
}
Object.assign(globalThis, { XMLHttpRequest });
