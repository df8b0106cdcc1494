// The diagnosis head is linear, so a correction needs no request.
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));

export const asProbability = (p) => (p < 0.005 ? "<0.01" : p >= 0.995 ? ">0.99" : p.toFixed(2));
export const signed = (number, digits) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);

// Where the reader is unsure, the model's probability stands.
export function diagnose({ predicted, weights, means, baseline }, answers) {
  const names = Object.keys(predicted);
  const valueOf = (name) => (typeof answers[name] === "number" ? answers[name] : predicted[name]);
  const shares = Object.fromEntries(names.map((name) => [name, weights[name] * (valueOf(name) - means[name])]));
  const logit = names.reduce((sum, name) => sum + shares[name], baseline);
  const malignancy = sigmoid(logit);
  const unanswered = names.filter((name) => !Object.hasOwn(answers, name)).map((name) => {
    const p = predicted[name];
    const [absent, present] = [0, 1].map((answer) => sigmoid(logit + weights[name] * (answer - p)));
    return { name, absent, present, change: p * Math.abs(present - malignancy) + (1 - p) * Math.abs(absent - malignancy) };
  });
  // One scale for every possible answer, so that a bar moves only when its own concept does.
  const widest = Math.max(...names.map((name) => Math.abs(weights[name]) * Math.max(means[name], 1 - means[name])));
  return { malignancy, shares, widest, checkFirst: unanswered.sort((a, b) => b.change - a.change)[0] };
}
