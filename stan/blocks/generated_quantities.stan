// The population in plain terms, on the scale of the data as given. Components switch labels, so
// judge convergence by population_mean and not by them.
vector[n_components] weights = exp(stick_log_weights(breaks));
matrix[n_components, n_terms] component_mean;
for (k in 1 : n_components) {
  component_mean[k] = base_mean' + white_mean[k]' * unwhitener;
}
vector[n_terms] population_mean = component_mean' * weights;
