// Closes a model block: adds the likelihood in `fits`, the mixture and all its priors.
real total_stretch = 0;
for (a in 1 : n_stretched) {
  total_stretch += log_stretch[a];
  target += -0.5 * square(log_stretch[a] / base_stretch_sd);
}
matrix[n_pairs, n_components] polynomials;
for (k in 1 : n_components) {
  if (covariance == 0) {
    for (a in 1 : n_terms) {
      for (b in 1 : n_terms) {
        target += -0.5 * point_precision[a, b] * white_mean[k, a] * white_mean[k, b];
      }
    }
  } else {
    matrix[n_terms, n_terms] lower_root = precision_root(root_log_diagonal[k], root_below[k]);
    vector[n_pairs] polynomial = distance_polynomial(white_mean[k], narrower * lower_root, pairs);
    for (n in 1 : n_pairs) {
      polynomials[n, k] = polynomial[n];
    }
    polynomials[1, k] -= total_stretch;
    // The normal-inverse-Wishart prior, with the Jacobian from the precision to its root.
    target += base_kappa * polynomial[1] - total_stretch
              - 0.5 * dot_self(to_vector(white_scale_root * lower_root));
    for (a in 1 : n_terms) {
      polynomials[1, k] += root_log_diagonal[k, a];
      target += (freedom[a] + 1) * root_log_diagonal[k, a];
    }
  }
}
matrix[n_covariates, n_terms] squared_effects = effects .* effects;
target += sum(squared_effects .* effect_weight);

matrix[n_units, n_components] by_component;
if (coefficient_role == 2) {
  by_component = fits;
} else {
  matrix[n_units, n_terms] residuals = coefficients - shifts;
  matrix[n_units, n_pairs] first_factors = residuals * first_of_pair + first_is_one;
  matrix[n_units, n_pairs] second_factors = residuals * second_of_pair + second_is_one;
  matrix[n_units, n_pairs] products = first_factors .* second_factors;
  by_component = products * polynomials;
  target += sum(fits);
}

array[3] real concentration;
for (level in 1 : 3) {
  concentration[level] = fixed_concentration[level];
  if (learned[level] > 0) {
    concentration[level] = exp(log_concentration[learned[level]]);
    target += concentration_prior[level, 1] * log_concentration[learned[level]]
              - concentration_prior[level, 2] * concentration[level];
  }
}
vector[n_components] log_top = stick_log_weights(breaks);
matrix[n_mixes, n_components] log_mixes = mix_log_weights(mix_raw, log_top, concentration[2]);
vector[rows(type_breaks) + 1] log_type_weights = stick_log_weights(type_breaks);
target += breaks_prior(breaks, concentration[1], sticks);
target += mixes_prior(mix_raw, log_top, concentration[2]);
target += breaks_prior(type_breaks, concentration[3], 1);
target += mixture_log_density(by_component, log_mixes, log_type_weights, unit_mix, market_members,
                              market_start);
