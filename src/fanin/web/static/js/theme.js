// Light or dark: the system's choice, until the user makes one.

const KEY = "fanin theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function offerThemes(toggle) {
  const other = () => ((localStorage.getItem(KEY) ?? (systemIsDark.matches && "dark")) === "dark" ? "light" : "dark");
  function apply() {
    document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "";
    toggle.textContent = other() === "dark" ? "Dark theme" : "Light theme";
  }
  toggle.onclick = () => {
    localStorage.setItem(KEY, other());
    apply();
  };
  systemIsDark.onchange = apply;
  apply();
}
