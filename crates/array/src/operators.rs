//! The operators and comparisons that arrays, matrices and quaternions share.

/// Implements negation and the listed operators for a type over `T` that has `map` and `zip_map`.
macro_rules! element_wise {
    ($generics:tt $type:ty: $($paired:ident),*; by scalar: $($scalar:ident),*) => {
        $(element_wise!(@name $paired, $generics $type, $type, |a, b, op| a.zip_map(b, op));)*
        $(element_wise!(@name $scalar, $generics $type, T, |a, b, op| a.map(|a| op(a, b)));)*
        element_wise!(@neg $generics $type);
    };
    (@name Add, $($rest:tt)*) => { element_wise!(@impl Add add AddAssign add_assign $($rest)*); };
    (@name Sub, $($rest:tt)*) => { element_wise!(@impl Sub sub SubAssign sub_assign $($rest)*); };
    (@name Mul, $($rest:tt)*) => { element_wise!(@impl Mul mul MulAssign mul_assign $($rest)*); };
    (@name Div, $($rest:tt)*) => { element_wise!(@impl Div div DivAssign div_assign $($rest)*); };
    (@impl $Op:ident $method:ident $Assign:ident $assign:ident
     [$($generics:tt)*] $type:ty, $other:ty, |$a:ident, $b:ident, $op:ident| $body:expr) => {
        impl<T, $($generics)*> core::ops::$Op<$other> for $type
        where
            T: Copy + core::ops::$Op<Output = T>,
        {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: $other) -> Self {
                let ($a, $b, $op) = (self, other, T::$method);
                $body
            }
        }

        impl<T, $($generics)*> core::ops::$Assign<$other> for $type
        where
            T: Copy + core::ops::$Op<Output = T>,
        {
            #[inline(always)]
            fn $assign(&mut self, other: $other) {
                *self = core::ops::$Op::$method(*self, other);
            }
        }
    };
    (@neg [$($generics:tt)*] $type:ty) => {
        impl<T: Copy + core::ops::Neg<Output = T>, $($generics)*> core::ops::Neg for $type {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                self.map(T::neg)
            }
        }
    };
}

/// Implements `approx`'s comparisons for a type over `T`, given its elements.
///
/// They are compared as `f64`, since `approx` does not know the `half` crate's types.
macro_rules! approximate {
    ([$($generics:tt)*] $type:ty $(where [$($bounds:tt)*])?, |$value:ident| $elements:expr) => {
        impl<$($generics)*> approx::AbsDiffEq for $type $(where $($bounds)*)? {
            type Epsilon = f64;

            fn default_epsilon() -> f64 {
                T::EPSILON
            }

            fn abs_diff_eq(&self, other: &Self, epsilon: f64) -> bool {
                let [a, b] = [self, other].map(|$value| $elements.into_iter());
                a.zip(b).all(|(a, b)| a.convert::<f64>().abs_diff_eq(&b.convert(), epsilon))
            }
        }

        impl<$($generics)*> approx::RelativeEq for $type $(where $($bounds)*)? {
            fn default_max_relative() -> f64 {
                T::EPSILON
            }

            fn relative_eq(&self, other: &Self, epsilon: f64, max_relative: f64) -> bool {
                let [a, b] = [self, other].map(|$value| $elements.into_iter());
                a.zip(b).all(|(a, b)| {
                    a.convert::<f64>().relative_eq(&b.convert(), epsilon, max_relative)
                })
            }
        }
    };
}
