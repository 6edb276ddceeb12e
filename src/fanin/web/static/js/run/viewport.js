// Panning and zooming a drawing.

import { h, svg } from "../dom.js";

const MARGIN = 24;
const NEAREST = 2;
const READABLE = 0.5;
const CLOSE = 0.9;
const DRAG = 4;

export class Viewport {
  world = svg("g");
  element = svg("svg.viewport", { role: "group", "aria-label": "Steps. Arrow keys move between them." }, this.world);
  controls = h(
    "div.buttons",
    h("button", { type: "button", "aria-label": "Zoom out", onclick: () => this.#zoom(1 / 1.6) }, "−"),
    h("button", { type: "button", "aria-label": "Zoom in", onclick: () => this.#zoom(1.6) }, "+"),
    h("button", { type: "button", onclick: () => this.fit() }, "Fit"),
  );
  #size = { width: 1, height: 1 };
  #at = { x: 0, y: 0, scale: 1 };
  #moved = false;

  constructor() {
    this.element.onpointerdown = (event) => event.button === 0 && this.#drag(event);
    this.element.ondragstart = (event) => event.preventDefault();
    // A plain wheel is left to scroll the page. A pinch arrives as a wheel with Ctrl.
    this.element.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = this.element.getBoundingClientRect();
      const turn = Math.max(-30, Math.min(30, event.deltaY));
      this.#zoom(Math.exp(-turn / 100), event.clientX - left, event.clientY - top);
    };
    new ResizeObserver(() => this.#moved || this.fit()).observe(this.element);
  }

  /** Take a drawing of this size, and be no taller than it needs. */
  hold({ width, height }) {
    this.#size = { width, height };
    const fitting = (this.element.clientWidth - 2 * MARGIN) / width;
    const scale = Math.min(1, fitting < READABLE ? CLOSE : fitting);
    this.element.style.setProperty("--height", `${height * scale + 3 * MARGIN}px`);
    this.fit();
  }

  fit() {
    this.#centre(this.#size.width / 2, this.#size.height / 2, this.#fittingScale());
    this.#moved = false;
  }

  /** Bring a point of the drawing into view, near enough to read. */
  reveal({ x, y }) {
    const { clientWidth, clientHeight } = this.element;
    const { scale } = this.#at;
    const inside = (position, extent) => position > MARGIN && position < extent - MARGIN;
    if (scale < READABLE) this.#centre(x, y, CLOSE);
    else if (!inside(x * scale + this.#at.x, clientWidth) || !inside(y * scale + this.#at.y, clientHeight)) {
      this.#centre(x, y, scale);
    }
  }

  #fittingScale() {
    const { clientWidth, clientHeight } = this.element;
    const fitting = Math.min(
      (clientWidth - 2 * MARGIN) / this.#size.width,
      (clientHeight - 2 * MARGIN) / this.#size.height,
    );
    return Math.max(0.01, Math.min(1, fitting));
  }

  #centre(x, y, scale) {
    // As near the middle as it gets without leaving part of the frame empty.
    const offset = (position, frame, drawing) => {
      const spare = frame - drawing * scale;
      return spare >= 2 * MARGIN ? spare / 2 : Math.min(MARGIN, Math.max(spare - MARGIN, frame / 2 - position * scale));
    };
    const { clientWidth, clientHeight } = this.element;
    this.#go(offset(x, clientWidth, this.#size.width), offset(y, clientHeight, this.#size.height), scale);
  }

  #zoom(factor, aroundX = this.element.clientWidth / 2, aroundY = this.element.clientHeight / 2) {
    const { x, y, scale } = this.#at;
    const ratio = Math.min(NEAREST, Math.max(this.#fittingScale() / 2, scale * factor)) / scale;
    this.#go(aroundX - (aroundX - x) * ratio, aroundY - (aroundY - y) * ratio, scale * ratio);
  }

  #drag(start) {
    const { x, y, scale } = this.#at;
    const ended = new AbortController();
    const move = ({ clientX, clientY }) => {
      const [right, down] = [clientX - start.clientX, clientY - start.clientY];
      if (Math.hypot(right, down) < DRAG) return;
      // With the pointer captured, the click that ends a drag chooses no step.
      this.element.setPointerCapture(start.pointerId);
      this.#go(x + right, y + down, scale);
    };
    addEventListener("pointermove", move, { signal: ended.signal });
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => ended.abort(), { signal: ended.signal });
  }

  #go(x, y, scale) {
    this.#at = { x, y, scale };
    this.#moved = true;
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.element.classList.toggle("far", scale < READABLE * 0.8);
  }
}
