% An ordinary script, which knows nothing of linalgd.
randn("state", 1);
x = randn(60, 40);
y = x * reshape(1:80, 40, 2) + randn(60, 2);
gram = x' * x;
square = x(1:40, :);
z = x + 1i * flipud(x);
show = @(values) printf("%.6g\n", sum(abs(values(:))));

show(gram \ (x' * y));
show(x \ y);
show(square \ y(1:40, :));
show(inv(square));
show(inv(gram));
show(chol(gram));
[vectors, values] = eig(gram);
show(vectors);
show(values);
[u, s, v] = svd(x, "econ");
show(u * s);
show(eig(z' * z));
printf("%.3g\n", det(single(square)));
warning("error", "Octave:singular-matrix");
try
  inv(triu(ones(30), -1)(:, [1:29, 29]));
catch failure
  disp(failure.message);
end
