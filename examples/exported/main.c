/* Calls a graph file that was exported as a C library, with its gradient. */

#include <stdio.h>
#include <stdlib.h>

#include "smooth.h"

int main(void) {
  enum { count = 4 };
  const float samples[count] = {8, 8, 0, 0};
  const float rate = 0.5F;
  const float level = 0;
  float smoothed[count];
  float energy = 0;
  float last = 0;
  float slope = 0;

  void* workspace = malloc(smooth_workspace_bytes(count, 1));
  const int status =
      smooth(samples, &rate, &level, &energy, smoothed, &last, &slope, count, workspace, NULL);
  free(workspace);
  if (status != smooth_ok) {
    fprintf(stderr, "%s\n", smooth_error(status));
    return 1;
  }
  for (int i = 0; i < count; ++i) printf("%g ", smoothed[i]);
  printf("have the energy %g, whose slope along the rate is %g\n", energy, slope);
  return 0;
}
