// Fixed matrices of the changes of variables. They do not alter the posterior.
matrix[n_terms, n_terms] flipped_whitener = whitener';
matrix[n_terms, n_terms] unwhitener = flipped_whitener * whitener;
unwhitener = inverse_spd(unwhitener) * flipped_whitener;
matrix[n_terms, n_terms] flipped_unwhitener = unwhitener';
int means_follow = learns_mean && n_latent > 0 && n_components > 1;

// The inverse Wishart's scale as a component's parameters see it, as an upper factor.
matrix[n_terms, n_terms] white_scale_root = cholesky_decompose(base_scale)';
white_scale_root *= whitener;
matrix[n_terms, n_terms] to_relative_scale;
for (a in 1 : n_terms) {
  for (b in 1 : n_terms) {
    to_relative_scale[a, b] = unwhitener[b, a] * sqrt(scale_weight / base_scale[a, a]);
  }
}
matrix[n_terms, n_terms] relative_cholesky = cholesky_decompose(tcrossprod(to_relative_scale));
real relative_log_volume = 0;
for (a in 1 : n_terms) {
  relative_log_volume += log(relative_cholesky[a, a]);
}

matrix[n_latent, n_terms] shrinkage = unit_give;
matrix[n_latent, n_terms] reliability = 1 - unit_give;
matrix[n_latent, n_terms] centre_offset = unit_lead;
matrix[n_units, 1] unit_ones = rep_matrix(1, n_units, 1);
matrix[1, n_covariates] no_covariates = rep_matrix(0, 1, n_covariates);

// All the units' roots as one sparse matrix, acting on unit_raw column by column.
int n_root_entries = n_latent * ((n_terms * (n_terms + 1)) %/% 2);
vector[n_root_entries] root_value;
array[n_root_entries] int root_column;
array[n_latent * n_terms + 1] int root_start;
root_start[1] = 1;
for (a in 1 : n_terms) {
  for (i in 1 : n_latent) {
    int first = root_start[(a - 1) * n_latent + i];
    for (b in 1 : a) {
      root_value[first + b - 1] = unit_root[i, a, b];
      root_column[first + b - 1] = (b - 1) * n_latent + i;
    }
    root_start[(a - 1) * n_latent + i + 1] = first + a;
  }
}
