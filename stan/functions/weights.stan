// Mixture weights, kept in logs throughout: a Dirichlet process makes weights far too small for a
// simplex to hold.

// Log weights from the logits of the share that each break takes of the stick that is left.
vector stick_log_weights(vector breaks) {
  return append_row(log_inv_logit(breaks), 0)
         + append_row(0, cumulative_sum(log1m_inv_logit(breaks)));
}

// Log density of the breaks' logits where break k ~ Beta(taken, left[k]), up to the normalizing
// constant.
real break_log_kernel(vector breaks, real taken, vector left) {
  return taken * sum(log_inv_logit(breaks)) + dot_product(left, log1m_inv_logit(breaks));
}

// Truncated stick-breaking: each break ~ Beta(1, concentration).
real sticks_lpdf(vector breaks, real concentration) {
  int n = rows(breaks);
  return n * log(concentration) + break_log_kernel(breaks, 1, rep_vector(concentration, n));
}

// A symmetric Dirichlet, written as breaks.
real dirichlet_sticks_lpdf(vector breaks, real concentration) {
  int n = rows(breaks);
  vector[n] left;
  for (k in 1 : n) {
    left[k] = (n + 1 - k) * concentration;
  }
  return lgamma((n + 1) * concentration) - (n + 1) * lgamma(concentration)
         + break_log_kernel(breaks, concentration, left);
}

// Logs of Gamma(shape) variables as raw - exp(-raw) / shape. However small the shape, raw keeps an
// SD under 1.3. Rows are mixes and columns are components.
matrix log_gammas(matrix raw, vector log_shape) {
  return raw - exp(fmin(-raw - rep_matrix(log_shape', rows(raw)), 300));
}

// Log density of those raw values, Jacobian included.
real raw_gammas_lpdf(matrix raw, vector log_shape) {
  vector[cols(raw)] shape = exp(log_shape);
  return sum(raw * shape) - sum(exp(-raw)) - sum(exp(log_gammas(raw, log_shape)))
         + sum(log(exp(-raw) + rep_matrix(shape', rows(raw))))
         - rows(raw) * sum(lgamma(shape + 1));
}

// Each row of log weights, one row per mix: the top weights themselves, or Dirichlet variation
// around them.
matrix mix_log_weights(vector breaks, matrix raw, real concentration) {
  vector[cols(raw)] top = stick_log_weights(breaks);
  matrix[rows(raw) + (rows(raw) == 0), cols(raw)] mixes;
  if (rows(raw) == 0) {
    mixes[1] = top';
  } else {
    mixes = log_gammas(raw, log(concentration) + top);
    for (j in 1 : rows(raw)) {
      mixes[j] -= log_sum_exp(mixes[j]);
    }
  }
  return mixes;
}

// The three concentrations. A fixed value of 0 means that the next learned one takes its place.
vector all_concentrations(vector fixed, vector log_learned) {
  vector[3] concentration = fixed;
  int next = 1;
  for (level in 1 : 3) {
    if (fixed[level] == 0) {
      concentration[level] = exp(log_learned[next]);
      next += 1;
    }
  }
  return concentration;
}
