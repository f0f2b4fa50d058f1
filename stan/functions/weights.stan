// Mixture weights, kept in logs throughout: a Dirichlet process makes weights far too small for a
// simplex to hold. The loops are deliberate. These arrays are small, and each distinct vector
// expression would add seconds to compilation.

// Log weights from the logits of the share that each break takes of the stick that is left.
vector stick_log_weights(vector breaks) {
  vector[rows(breaks) + 1] log_weights;
  real left = 0;
  for (k in 1 : rows(breaks)) {
    log_weights[k] = left + log_inv_logit(breaks[k]);
    left += log1m_inv_logit(breaks[k]);
  }
  log_weights[rows(breaks) + 1] = left;
  return log_weights;
}

// Log density of the breaks' logits. With `sticks`, each break ~ Beta(1, concentration). Without,
// the weights are a symmetric Dirichlet, whose breaks are Beta too.
real breaks_prior(vector breaks, real concentration, int sticks) {
  real total = 0;
  for (k in 1 : rows(breaks)) {
    real taken = sticks ? 1 : concentration;
    real left = concentration * (sticks ? 1 : rows(breaks) + 1 - k);
    total += taken * log_inv_logit(breaks[k]) + left * log1m_inv_logit(breaks[k])
             + lgamma(taken + left) - lgamma(taken) - lgamma(left);
  }
  return total;
}

// The log of a Gamma(shape) variable as raw - exp(-raw) / shape. However small the shape, raw keeps
// an SD under 1.3.
real log_gamma_weight(real raw, real log_shape) {
  return raw - exp(fmin(-raw - log_shape, 300));
}

// Log density of the (mixes, components) raw values, Jacobian included, where each mix is
// Dirichlet(concentration * top weights).
real mixes_prior(matrix raw, vector log_top, real concentration) {
  real total = 0;
  for (k in 1 : cols(raw)) {
    real log_shape = log(concentration) + log_top[k];
    real shape = exp(log_shape);
    total -= rows(raw) * lgamma(shape + 1);
    for (j in 1 : rows(raw)) {
      real decay = exp(-raw[j, k]);
      total += shape * raw[j, k] - decay - exp(log_gamma_weight(raw[j, k], log_shape))
               + log(shape + decay);
    }
  }
  return total;
}

// A row of log weights for each mix. With no raw values, the only row is the top weights.
matrix mix_log_weights(matrix raw, vector log_top, real concentration) {
  matrix[rows(raw) + (rows(raw) == 0), cols(raw)] mixes;
  for (j in 1 : rows(mixes)) {
    vector[cols(raw)] log_gammas = log_top;
    if (rows(raw) > 0) {
      for (k in 1 : cols(raw)) {
        log_gammas[k] = log_gamma_weight(raw[j, k], log(concentration) + log_top[k]);
      }
    }
    real log_total = log_sum_exp(log_gammas);
    for (k in 1 : cols(raw)) {
      mixes[j, k] = log_gammas[k] - log_total;
    }
  }
  return mixes;
}
