# Prints the loss and the best time of one method of quantreg.
# Arguments: a file of doubles (y, then the design by columns), rows, columns, tau, method.
suppressMessages(library(quantreg))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
k <- as.integer(arguments[3])
tau <- as.numeric(arguments[4])
values <- matrix(readBin(arguments[1], "double", n * (k + 1)), n)
y <- values[, 1]
design <- values[, -1]
set.seed(0)
times <- c()
while (length(times) < 3 || sum(times) < 0.5) {
  start <- Sys.time()
  fit <- suppressWarnings(rq.fit(design, y, tau, method = arguments[5]))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
residuals <- y - design %*% fit$coefficients
cat(sprintf("%.17g", c(sum(residuals * (tau - (residuals < 0))), min(times))))
