// Closes a model block: adds the likelihood in `fits`, the mixture and all its priors.
vector[3] concentration = all_concentrations(fixed_concentration, log_concentration);
matrix[n_pairs + n_terms + 1, n_spread] polynomials;
matrix[n_units, n_components] by_component;
if (covariance == 0) {
  for (k in 1 : n_components) {
    target += -0.5 * quad_form(point_precision, white_mean[k]);
  }
} else {
  for (k in 1 : n_components) {
    polynomials[ : , k] = density_polynomial(white_mean[k], root_log_diagonal[k], root_below[k],
                                             pair_cell, pair_weight);
    // The normal-inverse-Wishart prior, with the Jacobian from the precision to its root.
    real log_determinant = sum(root_log_diagonal[k]);
    target += freedom * root_log_diagonal[k] + dot_product(pair_scale, polynomials[1 : n_pairs, k])
              + log_determinant
              + base_kappa * (polynomials[n_pairs + n_terms + 1, k] - log_determinant);
  }
}
if (coefficient_role == 2) {
  by_component = fits;
} else {
  matrix[n_units, n_terms] residuals = coefficients - shifts;
  by_component = ((residuals * first_of_pair) .* (residuals * second_of_pair))
                 * polynomials[1 : n_pairs]
                 + residuals * (whitener * polynomials[n_pairs + 1 : n_pairs + n_terms])
                 + ones_vector(n_units) * polynomials[n_pairs + n_terms + 1];
  target += sum(fits);
}
target += mixture_log_density(by_component, mix_log_weights(breaks, mix_raw, concentration[2]),
                              stick_log_weights(type_breaks), market, market_members, market_start);

if (sticks) {
  breaks ~ sticks(concentration[1]);
} else {
  breaks ~ dirichlet_sticks(concentration[1]);
}
if (markets > 0) {
  mix_raw ~ raw_gammas(log(concentration[2]) + stick_log_weights(breaks));
}
type_breaks ~ sticks(concentration[3]);
target += dot_product(learned_prior[1 : n_learned, 1], log_concentration)
          - dot_product(learned_prior[1 : n_learned, 2], exp(log_concentration));
target += -0.5 * sum(square(white_effects * unwhitener)) / square(effect_sd);
