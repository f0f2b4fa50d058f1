// The population in plain terms, on the scale of the data as given. Components switch labels, so
// judge convergence by population_mean and not by them. The weights are the top ones, untilted.
vector[n_components] weights = stick_log_weights(breaks);
array[n_components] vector[n_terms] component_mean;
vector[n_terms] population_mean = zeros_vector(n_terms);
for (k in 1 : n_components) {
  row_vector[n_terms] offset_k = unwhitened(white_mean[k], unwhitener);
  if (means_follow) {
    offset_k = following_mean(white_mean[k], flipped_unwhitener * base_mean_raw,
                              n_stretched > 0 ? log_stretch[attribute] : zeros_vector(n_terms),
                              mean_power, flipped_unwhitener)';
  }
  weights[k] = exp(weights[k]);
  for (a in 1 : n_terms) {
    component_mean[k, a] = base_mean[a] + offset_k[a];
    population_mean[a] += weights[k] * component_mean[k, a];
  }
}
