// The log chance that a lead has not moved yet, log(Phi(-a) + Phi(a) Phi(-z)): either it never
// will, or it is slower than z. Needs normal_tail.stan.
vector log_waiting(vector a, vector z) {
  vector[rows(a)] never = log_Phi(-a);
  vector[rows(a)] slower = log_Phi(-z);
  // With the larger of the two taken out, what is left lies between 1 and 2.
  vector[rows(a)] larger = 0.5 * (never + slower + abs(never - slower));
  return larger + log(exp(never - larger) + exp(slower - larger) - exp(never + slower - larger));
}
