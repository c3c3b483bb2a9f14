// Two aligned sheets, one over the other.
"use strict";

const form = document.getElementById("compare");

function renderComparison() {
  const { under, over, mode, percent } = Object.fromEntries(new FormData(form));
  const upper = document.getElementById("over");
  document.getElementById("under").src = under;
  upper.src = over;
  upper.style.opacity = mode === "fade" ? percent / 100 : 1;
  upper.style.clipPath = mode === "wipe" ? `inset(${100 - percent}% 0 0 0)` : "none";
}

form.oninput = renderComparison;
renderComparison();
