// Each component's normal-inverse-Wishart prior, and each unit's log density under each component.
// Reads: white_means, root_log_diagonal, root_below, term_log_stretch, stretch_map, map_log_volume,
//        shifts, coefficients, candidates, log_jacobians, fits, kappa, centre.
// Declares:
//   by_component  (units, components) those log densities
//
// Where x is a whitened vector times stretch_map, a component has the precision A A', with A from
// its parameters. Its log density is a constant, plus x pull, less half the sum of squares of x A.
vector[n_terms] white_centre = flipped_whitener * centre;
matrix[n_terms, n_terms] flipped_map = stretch_map';
array[n_spread] matrix[n_terms, n_terms] roots;
matrix[1, n_components] constants;
matrix[n_terms, n_components] pulls;
matrix[n_terms, n_components] half_precisions; // less the diagonal's half
for (k in 1 : n_components) {
  target += 0.5 * n_terms * log(kappa) + map_log_volume;
  if (covariance == 0) {
    row_vector[n_terms] gaps = unwhitened(white_means[k], unwhitener);
    for (a in 1 : n_terms) {
      gaps[a] = (gaps[a] - centre[a]) * exp(-term_log_stretch[a]);
      for (b in 1 : a) {
        target += (a == b ? -0.5 : -1.0) * point_precision[a, b] * gaps[a] * gaps[b];
      }
    }
  } else {
    matrix[n_terms, n_terms] lower_root = precision_root(root_log_diagonal[k], root_below[k]);
    matrix[n_terms, n_terms] flipped_root = lower_root';
    vector[n_terms] mean = flipped_map * white_means[k];
    vector[n_terms] standard_mean = flipped_root * mean;
    vector[n_terms] pull = lower_root * standard_mean;
    vector[n_terms] gaps = white_means[k] - white_centre;
    gaps = flipped_map * gaps;
    gaps = flipped_root * gaps;
    roots[k] = lower_root;
    constants[1, k] = map_log_volume - 0.5 * dot_self(standard_mean);
    // Past this, rounding in the expanded square makes false peaks, which trap a random start.
    if (dot_self(standard_mean) > 1e13) {
      reject("A component's mean is millions of its SDs from the origin.");
    }
    for (a in 1 : n_terms) {
      constants[1, k] += root_log_diagonal[k, a];
      pulls[a, k] = pull[a];
      half_precisions[a, k] = -0.5 * square(lower_root[a, a]);
      // This includes the Jacobian from the precision to its root.
      target += (freedom[a] + 1) * root_log_diagonal[k, a];
    }
    target += -0.5 * kappa * dot_self(gaps);
    if (n_shaped > 0) {
      target += -0.5 * scale_weight * dot_self(to_vector(lower_root));
    } else {
      target += -0.5 * dot_self(to_vector(white_scale_root * lower_root));
    }
  }
}

matrix[n_units, n_components] by_component;
if (coefficient_role == 2) {
  by_component = fits;
} else {
  matrix[n_terms, n_terms] to_standard = whitener * stretch_map;
  matrix[n_units, n_components] varying;
  if (n_candidates > 1) {
    for (k in 1 : n_components) {
      matrix[n_terms, n_terms] to_own = to_standard * roots[k];
      vector[n_terms] pull = pulls[ : , k];
      pull = to_standard * pull;
      matrix[n_units, n_terms] residuals = candidates[k] - shifts;
      matrix[n_units, n_terms] standard = residuals * to_own;
      vector[n_units] linear_part = residuals * pull;
      varying[ : , k] = square(standard) * minus_halves + linear_part;
    }
    varying = varying + fits + log_jacobians;
  } else {
    matrix[n_units, n_terms] residuals = coefficients - shifts;
    residuals = residuals * to_standard;
    if (n_below == 0) {
      matrix[n_units, n_terms] squares = square(residuals);
      varying = squares * half_precisions;
    } else {
      for (k in 1 : n_components) {
        matrix[n_terms, n_terms] lower_root = roots[k];
        matrix[n_units, n_terms] standard = residuals * lower_root;
        varying[ : , k] = square(standard) * minus_halves;
      }
    }
    matrix[n_units, n_components] linear = residuals * pulls;
    varying = varying + linear;
    target += sum(fits) + sum(log_jacobians);
  }
  // Adding a zero lets the compiler store the constants as it stores the rest.
  matrix[1, n_components] no_shift
      = no_covariates * white_effects * rep_matrix(0, n_terms, n_components);
  matrix[1, n_components] constant_row = no_shift + constants;
  by_component = varying + unit_ones * constant_row;
}
