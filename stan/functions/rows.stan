// Rows that belong to units. Two sparse matrices, built once, take all units' coefficients to all
// rows' linear predictors, and sum the rows' terms by unit.

// For csr_extract_w(design), each entry's place in to_vector of a (units, terms) matrix.
array[] int entry_columns(matrix design, array[] int row_unit, int n_units) {
  array[size(csr_extract_v(design))] int column = csr_extract_v(design);
  array[rows(design) + 1] int first = csr_extract_u(design);
  for (r in 1 : rows(design)) {
    for (e in first[r] : first[r + 1] - 1) {
      column[e] = (column[e] - 1) * n_units + row_unit[r];
    }
  }
  return column;
}

// Where each group starts among rows that are sorted by group, and then where the last one ends.
array[] int group_starts(array[] int row_group, int n_groups) {
  array[n_groups + 1] int first = rep_array(0, n_groups + 1);
  first[1] = 1;
  for (g in row_group) {
    first[g + 1] += 1;
  }
  return cumulative_sum(first);
}

// The sum of each group's values.
vector group_sums(vector values, data array[] int first) {
  int n = rows(values);
  return csr_matrix_times_vector(size(first) - 1, n, ones_vector(n), linspaced_int_array(n, 1, n),
                                 first, values);
}
