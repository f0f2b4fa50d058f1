// From unit_raw to the units' coefficients, with the Jacobian. This is partial non-centring
// (Papaspiliopoulos, Roberts and Skold, 2007), for each unit and each whitened direction. The
// shrinkage s is 0 where a unit's data fix its coefficient, which then stays still. It is 1 where
// they say nothing, and the coefficient follows the population's mean m and covariance F F' wholly.
//
// With F = (I + N) diag(d) upper triangular, a normal posterior's SD is multiplied by
// f = (1 - s + s / d^2)^(-1/2). So the whitened coefficients, less unit_centre, are
//
//   m + (I + s N) f (f (I + s N') (unit_lead - (1 - s) m) + s (base mean - m) + unit_root unit_raw)
//
// With one candidate, m and F are those of an average component, and the term with the base mean is
// there if the components' means follow it. With a candidate for each component, they are component
// k's. The same raw values then serve in each, so no unit has to cross the gap between two.
// Reads: k, unit_deviations, white_effects, white_means, stretch_map, breaks and the roots.
// Fills: coefficients, log_jacobians[ : , k].
vector[n_components] log_weights = stick_log_weights(breaks);
vector[n_terms] average_mean = zeros_vector(n_terms);
vector[n_terms] average_log_diagonal = zeros_vector(n_terms);
vector[n_below] average_below = zeros_vector(n_below);
for (j in k : (n_candidates > 1 ? k : n_components)) {
  real share = n_candidates > 1 ? 1 : exp(log_weights[j]);
  average_mean += share * white_means[j];
  average_log_diagonal += share * root_log_diagonal[j];
  average_below += share * root_below[j];
}
matrix[n_terms, n_terms] average_root = precision_root(average_log_diagonal, average_below);
average_root = stretch_map * average_root;
average_root = cholesky_decompose(tcrossprod(average_root)); // the inverse of F'
matrix[n_terms, n_terms] lower_part = mdivide_left_tri_low(average_root, identity); // to become N'
matrix[1, n_terms] precisions;
matrix[1, n_terms] followed;
matrix[1, n_terms] gaps;
for (a in 1 : n_terms) {
  precisions[1, a] = square(average_root[a, a]);
  followed[1, a] = average_mean[a];
  gaps[1, a] = means_follow ? base_mean_raw[a] - average_mean[a] : 0;
  for (b in 1 : a) {
    lower_part[a, b] = a == b ? 0 : lower_part[a, b] * average_root[a, a];
  }
}
matrix[n_terms, n_terms] upper_part = lower_part';

// Adding a zero lets the compiler store these rows, and all that they make, as it stores unit_raw.
matrix[1, n_terms] zeros = no_covariates * white_effects;
matrix[1, n_terms] precision_row = zeros + precisions;
matrix[1, n_terms] mean_row = zeros + followed;
matrix[n_units, n_terms] means = unit_ones * mean_row;
if (n_covariates > 0) {
  means = means + unit_covariates * white_effects;
}
matrix[n_units, n_terms] log_precisions
    = log(reliability + shrinkage .* (unit_ones * precision_row));
matrix[n_units, n_terms] factors = exp(-0.5 * log_precisions);
log_jacobians[ : , k] = log_precisions * minus_halves;

matrix[n_units, n_terms] middles = centre_offset - reliability .* means;
if (n_below > 0) {
  matrix[n_units, n_terms] pulled = middles * upper_part;
  middles = middles + shrinkage .* pulled;
}
matrix[n_units, n_terms] deviations = factors .* middles + unit_deviations;
if (means_follow && n_candidates == 1) {
  matrix[1, n_terms] gap_row = zeros + gaps;
  deviations = deviations + shrinkage .* (unit_ones * gap_row);
}
deviations = factors .* deviations;
if (n_below > 0) {
  matrix[n_units, n_terms] carried = deviations * lower_part;
  deviations = deviations + shrinkage .* carried;
}
coefficients = unit_centre + (means + deviations) * unwhitener;
