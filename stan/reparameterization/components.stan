// From whitened, non-centred parameters to the base measure and the components, with the Jacobians.
// Reads: white_effects, white_mean, log_stretch, base_mean_raw, scale_log_diagonal, scale_below.
// Declares:
//   effects           (covariates, terms) of the unit covariates
//   term_log_stretch  each term's log stretch
//   centre            the base measure's mean, less base_mean
//   white_means       each component's mean, less base_mean and whitened
//   scale_factor      a learned scale is scale_factor scale_factor', relative to base_scale
//   stretch_map       takes the root that a component's parameters give to its whitened precision's
//   map_log_volume    the log determinant of that map
matrix[n_covariates, n_terms] effects = white_effects * unwhitener;
vector[n_terms] term_log_stretch = zeros_vector(n_terms);
matrix[n_terms, n_terms] stretch_map;
real map_log_volume = 0;
for (a in 1 : n_terms) {
  term_log_stretch[a] = n_stretched > 0 ? log_stretch[attribute[a]] : 0;
  real factor = exp(-term_log_stretch[a]);
  for (b in 1 : n_terms) {
    stretch_map[a, b] = whitener[a, b] * factor;
  }
  map_log_volume -= term_log_stretch[a];
}
stretch_map = unwhitener * stretch_map;

// Components are measured in the learned scale, so that it can move without moving each of them.
matrix[n_terms, n_terms] scale_factor = identity;
if (n_shaped > 0) {
  matrix[n_terms, n_terms] white_factor = precision_root(scale_log_diagonal, scale_below);
  matrix[n_terms, n_terms] flipped_factor = white_factor';
  scale_factor = to_relative_scale * flipped_factor;
  stretch_map *= mdivide_left_tri_low(white_factor, identity);
  for (a in 1 : n_terms) {
    map_log_volume -= scale_log_diagonal[a];
  }
}

vector[n_terms] centre = zeros_vector(n_terms);
array[n_components] vector[n_terms] white_means = white_mean;
if (means_follow) {
  // A mixture's means are measured from the base mean, so that it moves them all and their units.
  centre = flipped_unwhitener * base_mean_raw;
  for (k in 1 : n_components) {
    vector[n_terms] mean = following_mean(white_mean[k], centre, term_log_stretch, mean_power,
                                          flipped_unwhitener);
    white_means[k] = flipped_whitener * mean;
  }
  for (a in 1 : n_terms) {
    target += n_components * mean_power[a] * term_log_stretch[a];
  }
} else if (learns_mean) {
  row_vector[n_terms] lone_mean = unwhitened(white_mean[1], unwhitener);
  for (a in 1 : n_terms) {
    centre[a] = base_mean_raw[a];
    if (n_components == 1) {
      // The base mean then follows the one component, at a distance that stretches.
      centre[a] = lone_mean[a] + exp(term_log_stretch[a]) * base_mean_raw[a];
      target += term_log_stretch[a];
    }
  }
}
