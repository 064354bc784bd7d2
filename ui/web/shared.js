// Put before every component's own script.

// Children are nodes or text, never markup.
function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const number = (value) => String(Number(value.toPrecision(3)));
const unpack = (base64) => new Float32Array(bytes(base64).buffer);

function bytes(base64) {
  const text = atob(base64);
  const result = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) result[index] = text.charCodeAt(index);
  return result;
}

function legend({ low, high, colours, caption }) {
  if (low === high) return make("div", { className: "legend" }, "No signal: every value is zero.");
  const bar = make("i", { style: `background: linear-gradient(90deg, ${colours.join(",")})` });
  const text = make("span", { className: "quiet" }, caption);
  return make("div", { className: "legend" }, number(low), bar, number(high), text);
}

const NO_SUCH_JOB = 4404;

// The browser's end of a job's WebSocket; ui/server.py describes the messages.
function follow(path, onReport, onProblem = () => {}) {
  let socket, retry;
  // Returns whether the socket was open.
  function send(command) {
    const isOpen = socket.readyState === WebSocket.OPEN;
    if (isOpen) socket.send(JSON.stringify(command));
    return isOpen;
  }
  (function open() {
    socket = new WebSocket(new URL(path, location.href).href.replace("http", "ws"));
    socket.binaryType = "arraybuffer";
    socket.onmessage = async ({ data }) => {
      const end = new Uint8Array(data).indexOf(10);
      await onReport(JSON.parse(new TextDecoder().decode(data.slice(0, end))), new Uint8Array(data.slice(end + 1)));
      send("next");
    };
    socket.onclose = ({ code }) => {
      if (code === NO_SUCH_JOB) return onProblem("This work is no longer on the server, or cookies are blocked. Reload.");
      onProblem("The connection was lost. Trying again…");
      retry = setTimeout(open, 1500);
    };
  })();
  function close() {
    clearTimeout(retry);
    socket.onclose = socket.onmessage = null;
    socket.close();
  }
  return { send, close };
}

const timeLeft = (seconds) => `about ${seconds > 90 ? `${Math.round(seconds / 60)} min` : `${Math.ceil(seconds)} s`} left`;

// Streamlit calls a component on every change of data or theme. `build(root, pick)` runs once, and returns
// `update(data)` and perhaps `close()`. `pick(value)` reruns the page and hands the value to Python.
function component(build) {
  const mounted = new WeakMap();
  return ({ parentElement, data, setTriggerValue }) => {
    if (!mounted.has(parentElement)) {
      const root = parentElement.appendChild(make("div", { className: "root" }));
      const state = { root };
      mounted.set(parentElement, Object.assign(state, build(root, (value) => state.trigger("pick", value))));
    }
    const state = mounted.get(parentElement);
    state.trigger = setTriggerValue;
    state.update(data);
    return () => {
      state.close?.();
      state.root.remove();
      mounted.delete(parentElement);
    };
  };
}

// A component that is built anew for each job: `connect(root, data, pick)` returns what disconnects it.
function componentPerJob(connect) {
  return component((root, pick) => {
    let path, disconnect;
    return {
      update(data) {
        if (data.path === path) return;
        disconnect?.();
        path = data.path;
        disconnect = connect(root, data, pick);
      },
      close: () => disconnect?.(),
    };
  });
}
